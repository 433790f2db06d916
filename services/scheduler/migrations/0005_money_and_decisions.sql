-- Whatever commits money or starts a race first locks this one row.
CREATE TABLE admissions (
    count BIGINT NOT NULL
);
INSERT INTO admissions VALUES (0);

CREATE TABLE price_tables (
    version TEXT PRIMARY KEY,
    -- A regatta.v1.PriceTable.
    prices BYTEA NOT NULL
);

-- The next three are indexes of what is in `tasks`, written in the same transaction.
CREATE TABLE charges (
    job_id TEXT NOT NULL,
    position BIGINT NOT NULL,
    mission_id TEXT NOT NULL REFERENCES missions (id),
    holder TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    -- In UTC, as 2026-12-31.
    day TEXT NOT NULL,
    unknown BIGINT NOT NULL,
    micro_usd BIGINT,
    tokens BIGINT,
    PRIMARY KEY (job_id, position)
);
CREATE INDEX charges_of_holder ON charges (holder, day);
CREATE INDEX charges_of_mission ON charges (mission_id);

-- The most that a task can yet spend.
CREATE TABLE reservations (
    mission_id TEXT NOT NULL REFERENCES missions (id),
    task_id TEXT NOT NULL,
    holder TEXT NOT NULL,
    micro_usd BIGINT,
    tokens BIGINT,
    PRIMARY KEY (mission_id, task_id)
);
CREATE INDEX reservations_of_holder ON reservations (holder);

CREATE TABLE open_races (
    mission_id TEXT PRIMARY KEY REFERENCES missions (id),
    task TEXT NOT NULL
);
CREATE INDEX open_races_on_task ON open_races (task);

-- The mission that was last let in to try a provider, and when the cooldown before that began.
CREATE TABLE probes (
    provider TEXT PRIMARY KEY,
    mission_id TEXT NOT NULL REFERENCES missions (id),
    cooldown_us BIGINT NOT NULL
);

-- May hold included files and a session's key, so a row lasts only until it is admitted or rejected.
CREATE TABLE proposals (
    digest TEXT PRIMARY KEY,
    -- A Proposal.
    proposal BYTEA NOT NULL,
    approver TEXT NOT NULL
);

CREATE TABLE decision_tokens (
    -- The SHA-256 of the token.
    hash TEXT PRIMARY KEY,
    mission_id TEXT NOT NULL REFERENCES missions (id),
    task_id TEXT NOT NULL,
    viewer TEXT NOT NULL,
    digest TEXT NOT NULL,
    expires_us BIGINT NOT NULL,
    uses BIGINT NOT NULL
);

-- A row stays once it is sent, so that its cause is not notified again.
CREATE TABLE notifications (
    id TEXT NOT NULL,
    channel TEXT NOT NULL,
    -- A regatta.v1.Notification.
    body BYTEA NOT NULL,
    -- NULL once it is sent or given up.
    due_us BIGINT,
    tries BIGINT NOT NULL,
    PRIMARY KEY (id, channel)
);
CREATE INDEX notifications_due ON notifications (due_us);
