-- The head of each line of waiting jobs is found without reading the rest.
CREATE INDEX live_jobs_in_line ON live_jobs (state, needs, priority_us, id) WHERE urgency IS NULL;
CREATE INDEX live_jobs_of_graphs ON live_jobs (mission_id) WHERE urgency IS NOT NULL;

-- Lines are found by going up from the empty name, so none may have it.
UPDATE live_jobs SET needs = place WHERE length(needs) = 0;
