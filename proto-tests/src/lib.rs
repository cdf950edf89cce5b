//! Penstock from outside.
