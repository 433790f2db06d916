-- The blobs that were deleted because they had expired.
CREATE TABLE tombstones (
    digest TEXT PRIMARY KEY,
    expire_time_us BIGINT NOT NULL
);
