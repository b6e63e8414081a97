-- What is known of a lesson beside its batches, whose ids begin with its own.
CREATE TABLE lessons (
    id BLOB PRIMARY KEY,
    stamp INTEGER NOT NULL DEFAULT 0,          -- with the next two, its signature
    taught_by TEXT NOT NULL DEFAULT '',
    note TEXT NOT NULL DEFAULT '',
    held INTEGER NOT NULL DEFAULT 0,           -- nothing of it leaves the device
    stored INTEGER NOT NULL DEFAULT 0          -- a server of the home's fleet has taken some of it
);
CREATE INDEX lessons_held ON lessons (id) WHERE held;
INSERT INTO lessons (id, stored)
    SELECT substr(batch, 1, 8), 1 FROM contributions WHERE verdict = '' OR covered
    UNION SELECT substr(batch, 1, 8), 1 FROM sketches WHERE verdict = '';
CREATE TRIGGER contribution_stored AFTER UPDATE OF verdict ON contributions
WHEN new.verdict = '' BEGIN
    INSERT INTO lessons (id, stored) VALUES (substr(new.batch, 1, 8), 1)
        ON CONFLICT (id) DO UPDATE SET stored = 1;
END;
CREATE TRIGGER sketch_stored AFTER UPDATE OF verdict ON sketches WHEN new.verdict = '' BEGIN
    INSERT INTO lessons (id, stored) VALUES (substr(new.batch, 1, 8), 1)
        ON CONFLICT (id) DO UPDATE SET stored = 1;
END;

-- The batches that do not count for now. The device need not hold them.
CREATE TABLE suspended (batch BLOB PRIMARY KEY);
CREATE VIEW switched (batch) AS SELECT NULL;
CREATE TRIGGER note_switch INSTEAD OF INSERT ON switched BEGIN
    INSERT INTO changed SELECT NULL, b.label, e.id
        FROM batches b LEFT JOIN examples e ON e.batch = b.id WHERE b.id = new.batch;
END;
CREATE TRIGGER batch_suspended AFTER INSERT ON suspended BEGIN
    INSERT INTO switched VALUES (new.batch);
END;
CREATE TRIGGER batch_resumed AFTER DELETE ON suspended BEGIN
    INSERT INTO switched VALUES (old.batch);
END;
-- Another batch, with which a sketch is suspended too.
ALTER TABLE sketches ADD COLUMN cause BLOB;

-- Suspensions that an earlier version kept without reading them have no batch, until they have
-- been carried out.
UPDATE edits SET kind = kind_of(body) WHERE kind IS NULL;

-- A msgpack map from each teacher to the places of its batches in the roster.
ALTER TABLE prototypes ADD COLUMN teachers BLOB;

-- The running figures of each class, as JSON. Those of all answers have the label ''.
CREATE TABLE figures (
    label TEXT PRIMARY KEY,
    gauge TEXT NOT NULL,
    seen_at INTEGER NOT NULL
);
CREATE INDEX figures_by_time ON figures (seen_at);
-- What they amount to: an encoded report of drift.
ALTER TABLE state ADD COLUMN drift BLOB;
CREATE TRIGGER figures_outdated AFTER UPDATE OF space ON state
WHEN new.space IS NOT old.space BEGIN
    DELETE FROM figures;
    UPDATE state SET drift = NULL;
END;
