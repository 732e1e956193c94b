"""What a process needs from its machine, its database and its file storage.

- `resources`: the settings, `db` and `storage` of a process, as one object.
- `migrate`: brings the database's schema up to date.
- `refresh`: keeps in-memory caches in step with the database.
- `disk`, `scratch`: free space, and temporary files.
- `cgroups`, `memory`: the process's CPU and memory.
- `logs`: logging that omits applicants' data and keys.
"""
