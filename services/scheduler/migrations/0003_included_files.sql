-- May hold secrets, so a row lasts only while the mission's jobs need it.
CREATE TABLE included_files (
    mission_id TEXT PRIMARY KEY REFERENCES missions (id),
    -- A regatta.v1.IncludedFiles.
    files BYTEA NOT NULL
);
