CREATE TABLE worktrees (
    mirror TEXT NOT NULL,
    number BIGINT NOT NULL,
    -- The key of the jobs that hold it, or NULL while it is idle.
    holder TEXT,
    mission_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    -- 'used', 'ready', 'working' or 'captured'.
    state TEXT NOT NULL,
    PRIMARY KEY (mirror, number),
    UNIQUE (holder, mirror)
);
