CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    -- A regatta.v1.Host.
    report BYTEA NOT NULL,
    report_time_us BIGINT NOT NULL,
    -- Jobs placed on it since that report.
    placed BIGINT NOT NULL,
    -- 'active', 'draining' or 'removed'.
    state TEXT NOT NULL
);
