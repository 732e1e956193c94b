"""Background jobs, on DBOS. docs/architecture.md follows a job through its life.

A feature declares a kind of job (`kinds`), queues one (`service`), and may divide it (`subtasks`).
`tables` has the state that users see, and `queue` is the only module that calls DBOS.
`routes` and `schemas` are the API, where `long_poll` waits for `notifications` from other processes.
`worker/` runs the jobs, `retries` carries them through outages, and `cleanup` deletes what they leave.
"""
