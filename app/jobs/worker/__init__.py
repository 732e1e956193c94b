"""The process that runs jobs.

`worker` starts its threads, and `supervisor` keeps one such process running beside the API.
`attempt` is one try at a job, whose files go through `storage`.
`helper` has an idle worker run the subtasks of other workers' jobs.
`recovery` sends heartbeats, and returns a dead worker's jobs to the queue.
"""
