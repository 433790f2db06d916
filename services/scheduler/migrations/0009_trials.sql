-- An index of the tasks for which it is known who was right, written in the same transaction as the task.
CREATE TABLE trials (
    mission_id TEXT NOT NULL REFERENCES missions (id),
    task_id TEXT NOT NULL,
    repository TEXT NOT NULL,
    -- A regatta.v1.Trial.
    trial BYTEA NOT NULL,
    PRIMARY KEY (mission_id, task_id)
);
CREATE INDEX trials_of_repository ON trials (repository);
