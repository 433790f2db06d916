CREATE TABLE missions (
    id TEXT PRIMARY KEY,
    -- The order of submission, which no change of the clock can upset.
    position BIGINT NOT NULL UNIQUE,
    request_id TEXT UNIQUE,
    request_digest TEXT NOT NULL,
    -- A regatta.v1.MissionSpec.
    spec BYTEA NOT NULL,
    create_time_us BIGINT NOT NULL
);

-- Apart from the mission, so that a step does not rewrite the spec.
CREATE TABLE journals (
    mission_id TEXT PRIMARY KEY REFERENCES missions (id),
    -- How many effects, and how many events among them, have entered the outbox.
    effects BIGINT NOT NULL,
    events BIGINT NOT NULL,
    -- The last event that the ledger has confirmed.
    head_sequence BIGINT NOT NULL,
    head_hash TEXT NOT NULL
);

CREATE TABLE tasks (
    mission_id TEXT NOT NULL REFERENCES missions (id),
    id TEXT NOT NULL,
    generation BIGINT NOT NULL,
    -- A TaskState.
    state BYTEA NOT NULL,
    update_time_us BIGINT NOT NULL,
    PRIMARY KEY (mission_id, id)
);

CREATE TABLE outbox (
    mission_id TEXT NOT NULL REFERENCES missions (id),
    position BIGINT NOT NULL,
    -- An Effect.
    effect BYTEA NOT NULL,
    PRIMARY KEY (mission_id, position)
);
