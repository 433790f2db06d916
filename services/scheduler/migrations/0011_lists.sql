ALTER TABLE missions ADD COLUMN unlisted BIGINT NOT NULL DEFAULT 0;

-- What a search looks in, in lower case. A search first adds the missions that are new since the last.
CREATE TABLE search_texts (
    position BIGINT PRIMARY KEY,
    text TEXT NOT NULL
);

CREATE INDEX tasks_of_all_by_change ON tasks (update_time_us);
