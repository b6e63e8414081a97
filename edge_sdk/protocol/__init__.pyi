# What the server and the exporter may use of this package. Names load at their first use.

from .chunks import CHUNK_BYTES as CHUNK_BYTES, MAX_FILE_BYTES as MAX_FILE_BYTES, FileRef as FileRef
from .drift_report import OUTCOMES as OUTCOMES, DriftReport as DriftReport
from .items.contribution import (
    BATCH_ID_BYTES as BATCH_ID_BYTES,
    EXAMPLE_ID_BYTES as EXAMPLE_ID_BYTES,
    MAX_BATCH_EXAMPLES as MAX_BATCH_EXAMPLES,
    MAX_RENAMES as MAX_RENAMES,
    Contribution as Contribution,
    is_keyed as is_keyed,
    lesson_of as lesson_of,
    read_lesson_id as read_lesson_id,
)
from .items.details import Amendment as Amendment
from .items.edits import (
    EVERY_DEVICE as EVERY_DEVICE,
    EVERY_EXAMPLE as EVERY_EXAMPLE,
    MAX_EDIT_BYTES as MAX_EDIT_BYTES,
    NONCE_BYTES as NONCE_BYTES,
    Configuration as Configuration,
    Description as Description,
    Edit as Edit,
    OfBatch as OfBatch,
    Removal as Removal,
    Rename as Rename,
    Ruling as Ruling,
    Suspension as Suspension,
    Withdrawal as Withdrawal,
    batches_of as batches_of,
    decode_edit as decode_edit,
    labels_of as labels_of,
    suspended_batches as suspended_batches,
    unnamed_batches as unnamed_batches,
    withdrawn_ids as withdrawn_ids,
    without_repeats as without_repeats,
)
from .items.index import encode_index as encode_index, part_name as part_name
from .items.kinds import Basis as Basis, Kind as Kind, SketchKind as SketchKind
from .items.registry import (
    CONTRIBUTIONS as CONTRIBUTIONS,
    EDITS as EDITS,
    in_order as in_order,
    sketch_kinds as sketch_kinds,
)
from .items.signature import Signature as Signature
from .items.spread import principal_axes as principal_axes
from .merging.catalogue import (
    Entry as Entry,
    Place as Place,
    before_renaming as before_renaming,
    catalogue_of as catalogue_of,
    changes as changes,
    descriptions as descriptions,
    in_turn as in_turn,
    lacking as lacking,
    next_stamp as next_stamp,
    restated as restated,
)
from .merging.fingerprints import (
    classes_id as classes_id,
    fingerprint as fingerprint,
    read_classes_id as read_classes_id,
)
from .merging.inventory import (
    Inventory as Inventory,
    Lot as Lot,
    by_name as by_name,
    lots_of as lots_of,
)
from .merging.looks import (
    Sample as Sample,
    choose_look as choose_look,
    is_later as is_later,
    stands_apart as stands_apart,
    variant_of as variant_of,
)
from .merging.prototype import (
    EMPTY_HASH as EMPTY_HASH,
    MAX_ROSTER as MAX_ROSTER,
    ExactSum as ExactSum,
    Key as Key,
    Prototype as Prototype,
    combine_hashes as combine_hashes,
)
from .merging.reckoning import Reckoning as Reckoning
from .merging.renames import Renames as Renames
from .merging.spares import (
    Spare as Spare,
    follow_edits as follow_edits,
    without_moved as without_moved,
)
from .messages import (
    DISOWNED as DISOWNED,
    ID_BYTES as ID_BYTES,
    MAX_WAIT_S as MAX_WAIT_S,
    Chunk as Chunk,
    FetchRequest as FetchRequest,
    Head as Head,
    Hello as Hello,
    Page as Page,
    PutRequest as PutRequest,
    Refusal as Refusal,
    Reply as Reply,
    Request as Request,
    RoundReply as RoundReply,
    RoundRequest as RoundRequest,
    Stored as Stored,
    SyncReply as SyncReply,
    SyncRequest as SyncRequest,
    Welcome as Welcome,
    decode_request as decode_request,
    salvage_id as salvage_id,
    shorten as shorten,
)
from .metric import (
    MAX_METRIC_BYTES as MAX_METRIC_BYTES,
    Metric as Metric,
    best_founded as best_founded,
)
from .outlook import Loss as Loss, Outlook as Outlook
from .pack import (
    Pack as Pack,
    check_folder_of as check_folder_of,
    in_turns as in_turns,
    read_pack as read_pack,
    write_pack as write_pack,
)
from .plan import (
    MAX_COPIES as MAX_COPIES,
    MAX_FORSAKEN as MAX_FORSAKEN,
    MAX_PLAN_BYTES as MAX_PLAN_BYTES,
    Copy as Copy,
    Plan as Plan,
    Space as Space,
    plan_hash as plan_hash,
)
from .recipe import (
    BUILT_IN as BUILT_IN,
    CLASSIFIER_PREFIX as CLASSIFIER_PREFIX,
    CONVOLUTIONAL as CONVOLUTIONAL,
    FUSION_PREFIX as FUSION_PREFIX,
    FUSION_SHARE_KEY as FUSION_SHARE_KEY,
    MAX_BATCH_SIZE as MAX_BATCH_SIZE,
    MAX_EPOCHS as MAX_EPOCHS,
    MAX_RATE as MAX_RATE,
    MAX_SIZE as MAX_SIZE,
    Augmentation as Augmentation,
    Precision as Precision,
    Recipe as Recipe,
    Strategy as Strategy,
)
from .rounds import (
    MAX_ARCHITECTURES as MAX_ARCHITECTURES,
    MAX_LABEL_BYTES as MAX_LABEL_BYTES,
    MAX_ROUNDS as MAX_ROUNDS,
    RUN_ID_BYTES as RUN_ID_BYTES,
    Offer as Offer,
    RunState as RunState,
    Standing as Standing,
    Task as Task,
    Update as Update,
    labels_fit as labels_fit,
)
from .schema import between as between, convert as convert, plain as plain
from .topics import Topics as Topics, check_name as check_name, is_name as is_name
from .transfers import FileDownload as FileDownload
from .wire import (
    FLEET_ID_BYTES as FLEET_ID_BYTES,
    MAX_DIMENSIONS as MAX_DIMENSIONS,
    MAX_MESSAGE_BYTES as MAX_MESSAGE_BYTES,
    VERSION as VERSION,
    Fields as Fields,
    digest as digest,
    encode as encode,
)
