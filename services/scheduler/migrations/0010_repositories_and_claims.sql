-- HOST/OWNER/NAME, if its source is a URL. Missions from before this column have none.
ALTER TABLE missions ADD repository TEXT NOT NULL DEFAULT '';
CREATE INDEX missions_of_repository ON missions (repository, position);

CREATE INDEX live_jobs_on_host ON live_jobs (host);
CREATE INDEX live_jobs_to_stop ON live_jobs (state) WHERE stop = 1;
