//! What an operator did, and the Plan that it amounts to.
