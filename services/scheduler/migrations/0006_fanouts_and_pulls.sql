-- A fan-out's inventory, which is written once, and each item's row, which is too.
CREATE TABLE items (
    mission_id TEXT NOT NULL REFERENCES missions (id),
    position BIGINT NOT NULL,
    id TEXT NOT NULL,
    -- A regatta.v1.Item.
    item BYTEA NOT NULL,
    -- A regatta.v1.Row, and its kind.
    outcome BYTEA,
    kind TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (mission_id, position),
    UNIQUE (mission_id, id)
);

CREATE TABLE pulls (
    repository TEXT NOT NULL,
    name TEXT NOT NULL,
    generation BIGINT NOT NULL,
    -- Empty for one that was adopted.
    mission_id TEXT NOT NULL,
    -- A regatta.v1.Pull.
    pull BYTEA NOT NULL,
    PRIMARY KEY (repository, name)
);
CREATE INDEX pulls_of_mission ON pulls (mission_id);
