//! Tuning through its public interface.
