# What commands may use of this package. Each name is imported at its first use.

from .advice import with_flags as with_flags
from .catalogue import (
    CsvFlag as CsvFlag,
    DetailsArgument as DetailsArgument,
    LabelsArgument as LabelsArgument,
    SheetArgument as SheetArgument,
    UndoFlag as UndoFlag,
    describe_changes as describe_changes,
    import_sheet as import_sheet,
    refuse_both as refuse_both,
    say_classes as say_classes,
    say_details as say_details,
    say_sheet as say_sheet,
    set_details as set_details,
    set_retired as set_retired,
)
from .groups import From as From
from .homes import HomeKind as HomeKind, NoHomeError as NoHomeError, command_name as command_name
from .output import (
    handing_over as handing_over,
    keep_stdout_private as keep_stdout_private,
    require_reader as require_reader,
)
from .programs import Commands as Commands, command as command, program as program
from .records import say_records as say_records
from .saying import (
    JsonFlag as JsonFlag,
    YesFlag as YesFlag,
    at_a_terminal as at_a_terminal,
    confirm as confirm,
    counted as counted,
    interruptible as interruptible,
    keep as keep,
    log_as_a_service as log_as_a_service,
    note as note,
    progress_bars as progress_bars,
    say as say,
    say_fields as say_fields,
    say_json as say_json,
    say_table as say_table,
    show_time as show_time,
    stop_signal as stop_signal,
    warn as warn,
)
from .values import (
    EXISTING_FILE as EXISTING_FILE,
    EXISTING_FOLDER as EXISTING_FOLDER,
    FILE as FILE,
    FOLDER as FOLDER,
    KeyFileOption as KeyFileOption,
    above_zero as above_zero,
    cut_option as cut_option,
    home_path as home_path,
    size_option as size_option,
)
from .vendored import (
    Choice as Choice,
    Failure as Failure,
    FloatRange as FloatRange,
    ParameterSource as ParameterSource,
    UsageError as UsageError,
    current_context as current_context,
)
