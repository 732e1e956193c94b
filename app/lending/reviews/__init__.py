"""Reviews, in which a person closes a referral or overrides a decision.

A review is a row beside its decision. `decisions` holds its table, and shows it with the decision.
"""
