CREATE TABLE database_grants (
    id TEXT PRIMARY KEY,
    mission_id TEXT NOT NULL REFERENCES missions (id),
    expires_us BIGINT NOT NULL,
    -- A regatta.v1.DatabaseGrant.
    terms BYTEA NOT NULL
);
CREATE INDEX database_grants_of_mission ON database_grants (mission_id);

-- The calls that were allowed, so that asking twice counts once, and only their host confirms them.
CREATE TABLE sql_calls (
    id TEXT PRIMARY KEY,
    mission_id TEXT NOT NULL REFERENCES missions (id),
    host TEXT NOT NULL,
    confirmed BIGINT NOT NULL,
    -- A regatta.v1.SqlDecision.
    decision BYTEA NOT NULL
);
