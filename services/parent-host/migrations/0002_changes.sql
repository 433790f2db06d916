-- When the row was last written, so that a replica need read only what has changed.
ALTER TABLE hosts ADD change_time_us BIGINT NOT NULL DEFAULT 0;
