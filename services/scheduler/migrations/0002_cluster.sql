ALTER TABLE missions ADD traceparent TEXT NOT NULL DEFAULT '';

-- An index of the unfinished jobs inside `tasks`, written in the same transaction as they are.
CREATE TABLE live_jobs (
    id TEXT PRIMARY KEY,
    mission_id TEXT NOT NULL REFERENCES missions (id),
    -- A regatta.v1.JobState.
    state BIGINT NOT NULL,
    host TEXT NOT NULL,
    -- A Place, and apart from it the regatta.v1.Needs by which waiting jobs are grouped.
    place BYTEA NOT NULL,
    needs BYTEA NOT NULL,
    stop BIGINT NOT NULL,
    -- When its mission was submitted: older missions are served first.
    priority_us BIGINT NOT NULL,
    -- When it entered its state, and when it was last offered or its claim renewed.
    since_us BIGINT NOT NULL,
    touched_us BIGINT NOT NULL
);
CREATE INDEX live_jobs_in_turn ON live_jobs (state, priority_us);

CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    -- The SHA-256 of the secret, which is random and so needs no slow hash.
    digest TEXT NOT NULL UNIQUE,
    -- A regatta.v1.Token.
    token BYTEA NOT NULL,
    revoked BIGINT NOT NULL
);

-- Kept for each token, so that nobody's upload rests on what someone else claimed to have sent.
CREATE TABLE uploads (
    caller TEXT NOT NULL,
    repository TEXT NOT NULL,
    -- A regatta.v1.Upload.
    upload BYTEA NOT NULL,
    PRIMARY KEY (caller, repository)
);
