//! Turns a Program into a Plan for a Target.
