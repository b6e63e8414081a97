"""The merge database's tables. A change here needs a revision in migrations/versions."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

# One row. Writers lock it, so they take turns.
fleet = Table(
    "fleet",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("edits", BigInteger, nullable=False),
    Column("edits_hash", LargeBinary, nullable=False),
    # The highest rename counter that any edit or contribution has shown.
    Column("renames", BigInteger, nullable=False),
    # With `files` and `revocations`, a copy for workers that have another home. See mirror.py.
    Column("plan", LargeBinary),
    # With `vouched`, the fleet's identity, as values that stand end to end. See identity_file.py.
    Column("keys", LargeBinary),
    Column("forebears", LargeBinary),
    # The body of the `configure` edit that counts.
    Column("configuration", LargeBinary),
    # The highest stamp of any `describe` edit.
    Column("described", BigInteger, nullable=False, server_default="0"),
)

vouched = Table("vouched", metadata, Column("digest", LargeBinary, primary_key=True))

spaces = Table(
    "spaces",
    metadata,
    Column("id", Text, primary_key=True),
    # Grows by one with each change of a prototype.
    Column("revision", BigInteger, nullable=False),
    Column("prototypes_hash", LargeBinary, nullable=False),
    # The XOR of the prototypes' fingerprints.
    Column("fingerprints", LargeBinary),
)

announcements = Table(
    "announcements",
    metadata,
    Column("space", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("sent_at", Double, nullable=False, server_default="0"),
    Column("rest_s", Double, nullable=False, server_default="0"),
)

metrics = Table(
    "metrics",
    metadata,
    Column("space", Text, primary_key=True),
    # The space's revision, and the fleet's number of edits, at the last fit.
    Column("revision", BigInteger, nullable=False),
    Column("edits", BigInteger, nullable=False),
    Column("sha256", LargeBinary, nullable=False),
    Column("size", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("sent_at", Double, nullable=False, server_default="0"),
    Column("rest_s", Double, nullable=False, server_default="0"),
)

contributions = Table(
    "contributions",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("batch", LargeBinary, nullable=False, index=True),
    Column("space", Text, nullable=False),
    # The class after renames.
    Column("label", Text, nullable=False, index=True),
    # 0 once one of them is withdrawn.
    Column("examples", Integer, nullable=False),
    Column("counted", Boolean, nullable=False),
    # Without its mean and spread, once one of its examples is withdrawn.
    Column("body", LargeBinary, nullable=False),
    # The variant of the prototype that it counts in, which names its look.
    Column("variant", Text, nullable=False, server_default=""),
    # It is suspended, and will return to that look.
    Column("keeps_look", Boolean, nullable=False, server_default="0"),
)

# Who taught each batch of examples or frames, and when. A row outlasts their withdrawal.
batches = Table(
    "batches",
    metadata,
    Column("id", LargeBinary, primary_key=True),
    Column("lesson", LargeBinary, nullable=False, index=True),
    Column("of_frames", Boolean, nullable=False),
    # NULL if it has only been handed on.
    Column("device", Text),
    # In milliseconds, by the clock that is named: "device" or "server". Version 0.1.0 kept none.
    Column("taught_at", BigInteger, index=True),
    Column("clock", Text),
    # Its signature.
    Column("stamp", BigInteger, nullable=False),
    Column("taught_by", Text, nullable=False),
    Column("note", Text, nullable=False),
    # Who sent it, and when, if no server of the fleet had stored it before.
    Column("sender", Text),
    Column("received_at", BigInteger),
    Index("ix_batches_device", "device", "taught_at"),
)

# The batches whose latest suspension is not lifted. They need not have arrived yet.
suspended = Table(
    "suspended",
    metadata,
    Column("batch", LargeBinary, primary_key=True),
    Column("is_waiting", Boolean, nullable=False),
)

# What each commit changed: from this revision on, the batch counts for so many examples.
countings = Table(
    "countings",
    metadata,
    Column("space", Text, primary_key=True),
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("batch", LargeBinary, primary_key=True),
    Column("label", Text, nullable=False),
    Column("examples", Integer, nullable=False),
    # In one row of the commit, the first part of the knowledge id that it led to.
    Column("classes_id", LargeBinary, index=True),
)

# Metrics that stood although a fit would have differed a little, by the classes that they stood
# for. Of the rows with one hash, the first has the content.
past_metrics = Table(
    "past_metrics",
    metadata,
    Column("space", Text, primary_key=True),
    Column("fingerprints", LargeBinary, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("sha256", LargeBinary, nullable=False, index=True),
    Column("content", LargeBinary),
)

# What operators did, as the lines of their homes' history files.
actions = Table(
    "actions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("line", LargeBinary, nullable=False),
)

# What `unpack` brought in without its contributions.
spares = Table(
    "spares",
    metadata,
    Column("space", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("normalised", Boolean, nullable=False),
    Column("body", LargeBinary, nullable=False),
    # The part of it that no contribution accounts for, as it counts in a prototype.
    Column("counted", LargeBinary, nullable=False),
)

# The rosters of the spares' `counted`.
spared_batches = Table(
    "spared_batches",
    metadata,
    Column("space", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("batch", LargeBinary, primary_key=True, index=True),
)

spare_metrics = Table(
    "spare_metrics",
    metadata,
    Column("space", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# Items of the kinds that rest on examples or frames, whose ids stand end to end.
sketches = Table(
    "sketches",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("kind", Text, nullable=False, index=True),
    Column("batch", LargeBinary, nullable=False, index=True),
    Column("ids", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
    # Another batch, with which it is suspended too.
    Column("cause", LargeBinary, index=True),
)

results = Table(
    "results",
    metadata,
    Column("kind", Text, primary_key=True),
    # Grows whenever the kind's sketches change. The content is as of the revision `merged`.
    Column("revision", BigInteger, nullable=False),
    Column("merged", BigInteger, nullable=False),
    Column("sha256", LargeBinary, nullable=False),
    Column("size", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

senders = Table(
    "senders",
    metadata,
    Column("device", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True, index=True),
    # False if the device only handed it on, from a pack or as a clone.
    Column("taught", Boolean, nullable=False, server_default="1"),
)

edits = Table(
    "edits",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("batch", LargeBinary, index=True),
    Column("is_rename", Boolean, nullable=False, index=True),
    Column("body", LargeBinary, nullable=False),
)

# A prototype that is gone keeps its row, with no examples, so that devices hear of it.
prototypes = Table(
    "prototypes",
    metadata,
    Column("space", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("variant", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("examples", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("total", LargeBinary, nullable=False),
    # The contributions and spares that count in it.
    Column("terms", BigInteger, nullable=False, server_default="0"),
    Index("ix_prototypes_revision", "space", "revision"),
)

devices = Table(
    "devices",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_seen", Double, nullable=False),
    Column("space", Text),
    Column("ready", Text),
    Column("trouble", Text),
    Column("stored_bytes", BigInteger, nullable=False),
    Column("receipts", LargeBinary, nullable=False),
    # The last two runs, and when the older one last came back after the newer.
    Column("run", LargeBinary),
    Column("earlier_run", LargeBinary),
    Column("twin_at", Double),
    Column("outlook", LargeBinary),
    # How often those two runs have followed each other.
    Column("turns", BigInteger, nullable=False, server_default="0"),
    Column("drift", LargeBinary),
)

files = Table(
    "files",
    metadata,
    Column("sha256", LargeBinary, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("piece", LargeBinary, nullable=False),
)

# The operator's last word on each device that was ever revoked or given a new secret.
revocations = Table(
    "revocations",
    metadata,
    Column("name", Text, primary_key=True),
    Column("stamp", BigInteger, nullable=False, server_default="0"),
    Column("revoked", Boolean, nullable=False, server_default="1"),
)
