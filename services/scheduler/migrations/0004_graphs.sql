-- The graphs on one repository and target share a line. A step of any of them first locks its row.
CREATE TABLE lines (
    id TEXT PRIMARY KEY,
    -- A Line.
    state BYTEA NOT NULL
);

-- A graph's row in `missions` has its spec without the tasks.
CREATE TABLE graphs (
    mission_id TEXT PRIMARY KEY REFERENCES missions (id),
    line TEXT NOT NULL REFERENCES lines (id),
    -- From its state: a regatta.v1.MissionState, and whether it waits for another mission.
    status BIGINT NOT NULL,
    waits BIGINT NOT NULL,
    update_time_us BIGINT NOT NULL,
    -- A GraphState.
    state BYTEA NOT NULL
);
CREATE INDEX graphs_waiting ON graphs (waits);

-- For a graph's task or errand: a regatta.v1.TaskSpec, and from its state a regatta.v1.TaskPhase
-- and its place among those in that phase.
ALTER TABLE tasks ADD spec BYTEA;
ALTER TABLE tasks ADD phase BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD turn BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD position BIGINT NOT NULL DEFAULT 0;
-- How many of the tasks that it needs are not done.
ALTER TABLE tasks ADD unmet BIGINT NOT NULL DEFAULT 0;
CREATE INDEX tasks_in_turn ON tasks (mission_id, phase, turn);
CREATE INDEX tasks_in_order ON tasks (mission_id, position);
CREATE INDEX tasks_by_change ON tasks (mission_id, update_time_us);

CREATE TABLE needs (
    mission_id TEXT NOT NULL REFERENCES missions (id),
    needed TEXT NOT NULL,
    dependent TEXT NOT NULL,
    PRIMARY KEY (mission_id, needed, dependent)
);

CREATE TABLE leases (
    mission_id TEXT NOT NULL REFERENCES missions (id),
    task_id TEXT NOT NULL,
    line TEXT NOT NULL REFERENCES lines (id),
    -- A Claim.
    claim BYTEA NOT NULL,
    PRIMARY KEY (mission_id, task_id)
);
CREATE INDEX leases_on_line ON leases (line);

-- For a graph's job: its task's priority.
ALTER TABLE live_jobs ADD urgency BIGINT;
CREATE INDEX live_jobs_of_mission ON live_jobs (mission_id);

CREATE TABLE signing_keys (
    name TEXT PRIMARY KEY,
    seed TEXT NOT NULL
);
