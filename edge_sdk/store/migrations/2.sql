-- A roster is 16 bytes of a batch's id and a big-endian count of 2 bytes, again and again.
ALTER TABLE prototypes ADD COLUMN roster BLOB NOT NULL DEFAULT x'';
ALTER TABLE retractions ADD COLUMN batch BLOB;
ALTER TABLE contributions ADD COLUMN variance REAL NOT NULL DEFAULT 0;
-- The prototypes that are here have no rosters, so all are downloaded again.
UPDATE spaces SET cursor = 0;
CREATE INDEX retractions_by_label ON retractions (space, label);
-- The metric that came with the spares, which a server without their contributions cannot fit.
ALTER TABLE spaces ADD COLUMN spare_metric BLOB;

-- The id of the fleet that the home belongs to. It is empty if that fleet has not yet told its id.
ALTER TABLE state ADD COLUMN fleet BLOB;
UPDATE state SET fleet = x'' WHERE receipt IS NOT NULL;
-- The device's name in its latest fleet.
ALTER TABLE state ADD COLUMN name TEXT;
-- The name under which a batch was taught: NULL until the home has one, and '' if it was not.
ALTER TABLE batches ADD COLUMN teacher TEXT;
UPDATE batches SET teacher = '' WHERE id NOT IN (SELECT batch FROM examples);
-- Sent again, so that the server hears that they were only handed on.
UPDATE contributions SET verdict = NULL WHERE batch IN (SELECT id FROM batches WHERE teacher = '');
ALTER TABLE batches ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN is_foreign INTEGER NOT NULL DEFAULT 0;
CREATE INDEX batches_foreign ON batches (id) WHERE is_foreign;
-- The secret behind an example's id, which proves who may forget it.
ALTER TABLE examples ADD COLUMN key BLOB;
-- It may show only the middle of a wide picture.
ALTER TABLE vectors ADD COLUMN outdated INTEGER NOT NULL DEFAULT 1;
CREATE INDEX vectors_outdated ON vectors (space) WHERE outdated;

-- A label that never left the device does not do so in a withdrawal either.
UPDATE OR REPLACE edits SET body = unnamed(body), digest = digest(unnamed(body))
    WHERE private AND verdict IS NULL AND heard IS NULL;
-- From here on, a private edit is one that the device made without a fleet, and never sends.
UPDATE edits SET private = 0;
-- Those that the release kept without reading them.
UPDATE edits SET kind = kind_of(body) WHERE kind IS NULL;

-- Deletions of which the log may still hold the content.
ALTER TABLE state ADD COLUMN erasures INTEGER NOT NULL DEFAULT 0;
UPDATE state SET erasures = 1 WHERE generation;
CREATE TRIGGER example_erased AFTER DELETE ON examples BEGIN
    UPDATE state SET erasures = erasures + 1;
END;
CREATE TRIGGER picture_erased AFTER DELETE ON pictures BEGIN
    UPDATE state SET erasures = erasures + 1;
END;

CREATE TABLE spares (
    space TEXT NOT NULL,
    label TEXT NOT NULL,
    variant TEXT NOT NULL,
    count INTEGER NOT NULL,
    mean BLOB NOT NULL,
    roster BLOB NOT NULL DEFAULT x'',
    gone BLOB NOT NULL DEFAULT x''             -- a roster of what has been withdrawn since
);
CREATE INDEX spares_by_label ON spares (space, label);
INSERT INTO spares (space, label, variant, count, mean)
    SELECT space, label, variant, count, mean FROM prototypes WHERE layer = 'spare';
DELETE FROM prototypes WHERE layer = 'spare';

-- The latest changes, so that a process need not read everything again. A row names a class
-- whose prototypes may have changed, or else an example that joined or left it.
CREATE TABLE changes (
    number INTEGER PRIMARY KEY,
    label TEXT NOT NULL,
    example BLOB
);
CREATE VIEW changed (space, label, example) AS SELECT NULL, NULL, NULL;
CREATE TRIGGER note_change INSTEAD OF INSERT ON changed
WHEN new.space IS NULL OR new.space = (SELECT space FROM state) BEGIN
    INSERT INTO changes (label, example) VALUES (new.label, new.example);
END;

-- Other spaces' changes are not logged, so a gap in the numbers makes every process read it all.
CREATE TRIGGER space_changed AFTER UPDATE OF space ON state WHEN new.space IS NOT old.space BEGIN
    INSERT INTO changes (number, label) SELECT coalesce(max(number), 0) + 1000000, '' FROM changes;
END;
CREATE TRIGGER vector_added AFTER INSERT ON vectors BEGIN
    INSERT INTO changed SELECT new.space, b.label, e.id
        FROM examples e JOIN batches b ON b.id = e.batch WHERE e.id = new.example;
END;
CREATE TRIGGER vector_replaced AFTER UPDATE OF vector ON vectors BEGIN
    INSERT INTO changed SELECT new.space, b.label, e.id
        FROM examples e JOIN batches b ON b.id = e.batch WHERE e.id = new.example;
END;
CREATE TRIGGER example_deleted AFTER DELETE ON examples BEGIN
    INSERT INTO changed SELECT NULL, label, old.id FROM batches WHERE id = old.batch;
END;
CREATE TRIGGER batch_moved AFTER UPDATE OF label ON batches BEGIN
    INSERT INTO changed VALUES (NULL, old.label, NULL), (NULL, new.label, NULL);
    INSERT INTO changed SELECT NULL, old.label, id FROM examples WHERE batch = old.id;
END;
CREATE TRIGGER contribution_added AFTER INSERT ON contributions BEGIN
    INSERT INTO changed SELECT new.space, label, NULL FROM batches WHERE id = new.batch;
END;
CREATE TRIGGER contribution_covered AFTER UPDATE OF covered ON contributions BEGIN
    INSERT INTO changed SELECT new.space, label, NULL FROM batches WHERE id = new.batch;
END;
CREATE TRIGGER contribution_deleted AFTER DELETE ON contributions BEGIN
    INSERT INTO changed SELECT old.space, label, NULL FROM batches WHERE id = old.batch;
END;
CREATE TRIGGER retraction_deleted AFTER DELETE ON retractions BEGIN
    INSERT INTO changed VALUES (old.space, old.label, NULL);
END;
CREATE TRIGGER prototype_adopted AFTER UPDATE OF layer ON prototypes BEGIN
    INSERT INTO changed VALUES (new.space, new.label, NULL);
END;
CREATE TRIGGER prototype_deleted AFTER DELETE ON prototypes WHEN old.layer = 'merged' BEGIN
    INSERT INTO changed VALUES (old.space, old.label, NULL);
END;
CREATE TRIGGER spare_added AFTER INSERT ON spares BEGIN
    INSERT INTO changed VALUES (new.space, new.label, NULL);
END;
CREATE TRIGGER spare_deleted AFTER DELETE ON spares BEGIN
    INSERT INTO changed VALUES (old.space, old.label, NULL);
END;

-- Items of the kinds that rest on examples or frames, whose ids stand end to end.
CREATE TABLE sketches (
    digest BLOB PRIMARY KEY,
    kind TEXT NOT NULL,
    batch BLOB NOT NULL,
    ids BLOB NOT NULL,
    verdict TEXT,
    body BLOB NOT NULL
);
CREATE INDEX sketches_by_batch ON sketches (batch);
CREATE INDEX sketches_open ON sketches (verdict) WHERE verdict IS NOT '';
CREATE TRIGGER sketch_erased AFTER DELETE ON sketches BEGIN
    UPDATE state SET erasures = erasures + 1;
END;

-- What the fleet's sketches were merged into. A row without content asks for it.
CREATE TABLE results (
    kind TEXT PRIMARY KEY,
    sha256 BLOB,
    content BLOB
);
CREATE TRIGGER result_replaced AFTER UPDATE OF content ON results WHEN old.content NOT NULL BEGIN
    UPDATE state SET erasures = erasures + 1;
END;

-- The settings that have been chosen, as JSON. Their columns in `state` are unused from here on.
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
INSERT INTO settings
    SELECT 'share_spread', 'false' FROM state WHERE NOT share_spread
    UNION ALL SELECT 'keep_pictures', 'false' FROM state WHERE NOT keep_pictures
    UNION ALL SELECT 'picture_cap_mb', picture_cap_mb FROM state WHERE picture_cap_mb != 1000
    UNION ALL SELECT 'classifier', '"' || classifier || '"' FROM state WHERE classifier != 'metric';

-- Encoders that do another job than recognising classes. Each is a file in encoders/ROLE/.
CREATE TABLE roles (
    role TEXT PRIMARY KEY,
    encoder TEXT NOT NULL,
    given INTEGER NOT NULL DEFAULT 0
);

-- The user gave the space's encoder as a file, so no other copy takes its place.
ALTER TABLE spaces ADD COLUMN given INTEGER NOT NULL DEFAULT 0;

-- Pictures that were taught with boxes. Their ids, keys and teachers are as those of examples.
CREATE TABLE frames (
    id BLOB PRIMARY KEY,
    key BLOB NOT NULL,
    batch BLOB NOT NULL,
    teacher TEXT,
    pixel_hash BLOB NOT NULL,
    source BLOB,
    taught_at REAL NOT NULL,
    tiles INTEGER NOT NULL,
    sketched TEXT,                             -- the space of the last sketch that holds it
    picture BLOB
);
CREATE INDEX frames_by_batch ON frames (batch);
CREATE INDEX frames_by_pixels ON frames (pixel_hash);
CREATE TRIGGER frame_added AFTER INSERT ON frames BEGIN
    UPDATE state SET picture_bytes = picture_bytes + coalesce(length(new.picture), 0);
END;
CREATE TRIGGER frame_picture_changed AFTER UPDATE OF picture ON frames BEGIN
    UPDATE state SET erasures = erasures + 1, picture_bytes = picture_bytes
        + coalesce(length(new.picture), 0) - coalesce(length(old.picture), 0);
END;
CREATE TRIGGER frame_erased AFTER DELETE ON frames BEGIN
    UPDATE state SET erasures = erasures + 1,
        picture_bytes = picture_bytes - coalesce(length(old.picture), 0);
END;

-- In shares of the frame's sides. `crop` is the pixel hash of the example that was cut there.
CREATE TABLE boxes (
    frame BLOB NOT NULL REFERENCES frames ON DELETE CASCADE ON UPDATE CASCADE,
    crop BLOB NOT NULL,
    x REAL NOT NULL,
    y REAL NOT NULL,
    width REAL NOT NULL,
    height REAL NOT NULL,
    rarity REAL NOT NULL
);
CREATE INDEX boxes_by_frame ON boxes (frame);
CREATE INDEX boxes_by_crop ON boxes (crop);

-- The examples that were taught as good items.
CREATE TABLE goods (
    example BLOB PRIMARY KEY REFERENCES examples ON DELETE CASCADE,
    correction INTEGER NOT NULL,               -- it was rejected until it was taught
    sketch BLOB REFERENCES sketches ON DELETE SET NULL,  -- the first piece of the one that holds it
    space TEXT,                                -- that sketch's
    thumbnail BLOB                             -- grey pixels, kept only as pictures are
);
CREATE INDEX goods_by_sketch ON goods (sketch);

-- How this device sets a class's threshold: to a number, which holds in one space, or by a rate.
CREATE TABLE calibrations (
    label TEXT PRIMARY KEY,
    false_rejects REAL,
    threshold REAL,
    space TEXT
);

-- What the edits say of each class, as JSON.
CREATE TABLE catalogue (
    label TEXT PRIMARY KEY,
    entry TEXT NOT NULL
);
-- The place of the last edit that it reflects. NULL says that it must be made anew.
ALTER TABLE state ADD COLUMN catalogued_renames INTEGER DEFAULT 0;
ALTER TABLE state ADD COLUMN catalogued_stamp INTEGER NOT NULL DEFAULT -1;
ALTER TABLE state ADD COLUMN catalogue_version INTEGER NOT NULL DEFAULT 0;
UPDATE state SET catalogued_renames = NULL
    WHERE EXISTS (SELECT 1 FROM edits WHERE kind IN ('description', 'rename'));
