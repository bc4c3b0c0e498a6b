//! Exit codes.

use agent_core::{End, EndClass, TurnResult};
use agent_runtime::{SetupError, SetupErrorKind};

pub(crate) const SUCCESS: u8 = 0;
pub(crate) const FAILURE: u8 = 1;
pub(crate) const BAD_USAGE: u8 = 2;
pub(crate) const LIMIT: u8 = 3;
pub(crate) const TRY_AGAIN: u8 = 75;

pub(crate) fn of_result(result: &TurnResult) -> u8 {
    if result.end == End::UnknownCommand { BAD_USAGE } else { of_class(result.end.class()) }
}

pub(crate) fn of_setup_error(error: &SetupError) -> u8 {
    if error.kind == SetupErrorKind::Transient { TRY_AGAIN } else { BAD_USAGE }
}

pub(crate) fn of_class(class: EndClass) -> u8 {
    match class {
        EndClass::Success => SUCCESS,
        EndClass::Permanent | EndClass::Interrupted => FAILURE,
        EndClass::Limit => LIMIT,
        EndClass::Transient => TRY_AGAIN,
    }
}

pub(crate) fn of_signal(number: u8) -> u8 {
    128 + number
}
