-- A database as the code of the first schema wrote it. Never regenerate it: later versions must read these bytes.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE cases (
	project_id INTEGER NOT NULL,
	id INTEGER NOT NULL,
	op TEXT NOT NULL,
	dtype TEXT NOT NULL,
	name TEXT NOT NULL,
	CONSTRAINT pk_cases PRIMARY KEY (project_id, id),
	CONSTRAINT fk_cases_project_id FOREIGN KEY(project_id) REFERENCES projects (id) ON DELETE CASCADE
)
 WITHOUT ROWID
;
INSERT INTO "cases" VALUES(1,0,'add','float32','plain');
INSERT INTO "cases" VALUES(1,1,'add','float32','é ''odd''');
CREATE TABLE chunks (
	run_key INTEGER NOT NULL,
	block INTEGER NOT NULL,
	batch INTEGER NOT NULL,
	numbers BLOB NOT NULL,
	labels BLOB NOT NULL,
	notes BLOB NOT NULL,
	CONSTRAINT pk_chunks PRIMARY KEY (run_key, block, batch),
	CONSTRAINT fk_chunks_run_key FOREIGN KEY(run_key) REFERENCES runs ("key") ON DELETE CASCADE
);
INSERT INTO "chunks" VALUES(1,0,1,X'28B52FFD2099F50000A80100F000F000F0F80040003F003FBF7FBF40BF3F40031000396D03A658',X'28B52FFD202A5101007B22696E7075745F646967657374223A5B2239663263343164303761623365363535222C6E756C6C5D7D',X'28B52FFD20400102007B226D657373616765223A5B6E756C6C2C22615C753030303062225D2C2265766964656E6365223A5B6E756C6C2C7B2261637475616C223A226E616E227D5D7D');
INSERT INTO "chunks" VALUES(2,0,1,X'28B52FFD2049BD0000780100F00000F03F0000BFBFBFBFBFBF020040203A0116',X'',X'');
CREATE TABLE projects (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	name TEXT NOT NULL,
	main_branch TEXT,
	created_at DATETIME NOT NULL,
	CONSTRAINT uq_projects_name UNIQUE (name)
);
INSERT INTO "projects" VALUES(1,'kernels',NULL,'2027-01-02 11:44:37.646435');
CREATE TABLE runs (
	"key" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	id TEXT NOT NULL,
	project_id INTEGER NOT NULL,
	stream_id INTEGER NOT NULL,
	revision TEXT NOT NULL,
	base_revision TEXT,
	committed_at DATETIME NOT NULL,
	started_at DATETIME NOT NULL,
	updated_at DATETIME NOT NULL,
	finished_at DATETIME,
	state TEXT NOT NULL,
	shards INTEGER NOT NULL,
	finished_shards JSON NOT NULL,
	planned BIGINT,
	batches INTEGER NOT NULL,
	counts JSON NOT NULL,
	environment JSON NOT NULL,
	CONSTRAINT fk_runs_project_id FOREIGN KEY(project_id) REFERENCES projects (id) ON DELETE CASCADE,
	CONSTRAINT fk_runs_stream_id FOREIGN KEY(stream_id) REFERENCES streams (id) ON DELETE CASCADE,
	CONSTRAINT uq_runs_id UNIQUE (id)
);
INSERT INTO "runs" VALUES(1,'old',1,1,'r1',NULL,'2026-01-01 01:00:00.000000','2027-01-02 11:44:37.645663','2027-01-02 11:44:37.665463','2027-01-02 11:44:37.665463','finished',1,'[1]',NULL,1,'{"pass":1,"fail":1,"error":0,"crash":0,"timeout":0,"unsupported":0,"fallback":0,"skip":0}','{"torch":"2.13.0"}');
INSERT INTO "runs" VALUES(2,'open',1,2,'r1',NULL,'2026-01-01 01:00:00.000000','2027-01-02 11:44:37.673161','2027-01-02 11:44:37.674805',NULL,'open',1,'[]',NULL,1,'{"pass":1,"fail":0,"error":0,"crash":0,"timeout":0,"unsupported":0,"fallback":0,"skip":0}','{"torch":"2.13.0"}');
CREATE TABLE snapshots (
	run_key INTEGER NOT NULL,
	batch INTEGER NOT NULL,
	data BLOB NOT NULL,
	CONSTRAINT pk_snapshots PRIMARY KEY (run_key, batch),
	CONSTRAINT fk_snapshots_run_key FOREIGN KEY(run_key) REFERENCES runs ("key") ON DELETE CASCADE
);
INSERT INTO "snapshots" VALUES(1,1,X'28B52FFD20413D0100C80102000000000100013B00B300830088C0C03F7F0E807F7FC00500C0C54A1B2DA861368E012E');
INSERT INTO "snapshots" VALUES(2,1,X'28B52FFD2023BD000078010100C07FC07F0000C07F0000C07F020028193EC010');
CREATE TABLE streams (
	id INTEGER NOT NULL,
	digest TEXT NOT NULL,
	project_id INTEGER NOT NULL,
	branch TEXT NOT NULL,
	backend TEXT NOT NULL,
	hardware TEXT NOT NULL,
	suite TEXT,
	selection JSON,
	CONSTRAINT pk_streams PRIMARY KEY (id),
	CONSTRAINT fk_streams_project_id FOREIGN KEY(project_id) REFERENCES projects (id) ON DELETE CASCADE,
	CONSTRAINT uq_streams_digest UNIQUE (digest)
);
INSERT INTO "streams" VALUES(1,'ecff2d63866ea6ae986ce24cb8c5fced7f25b19aaf4cfefd1c8954314e2ef9e8',1,'main','eager:cpu','Xeon',NULL,NULL);
INSERT INTO "streams" VALUES(2,'5045d2ba64d2182436fb1572a8f090d592cb26356be633ce3628352167e7fac9',1,'main','eager:npu','Xeon',NULL,NULL);
CREATE TABLE tickets (
	digest TEXT NOT NULL,
	kind TEXT NOT NULL,
	token_id INTEGER NOT NULL,
	expires_at DATETIME NOT NULL,
	CONSTRAINT pk_tickets PRIMARY KEY (digest),
	CONSTRAINT fk_tickets_token_id FOREIGN KEY(token_id) REFERENCES tokens (id) ON DELETE CASCADE
);
CREATE TABLE tokens (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	digest TEXT NOT NULL,
	name TEXT NOT NULL,
	role TEXT NOT NULL,
	project TEXT,
	created_at DATETIME NOT NULL,
	revoked_at DATETIME,
	CONSTRAINT uq_tokens_digest UNIQUE (digest)
);
CREATE INDEX ix_streams_branch ON streams (project_id, branch);
CREATE INDEX ix_runs_order ON runs (stream_id, committed_at, started_at, id);
CREATE INDEX ix_runs_project ON runs (project_id, "key");
CREATE INDEX ix_runs_revision ON runs (project_id, revision);
CREATE INDEX ix_runs_state ON runs (state);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('projects',1);
INSERT INTO "sqlite_sequence" VALUES('runs',2);
COMMIT;
