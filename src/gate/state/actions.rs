//! What all actions share in the state.
