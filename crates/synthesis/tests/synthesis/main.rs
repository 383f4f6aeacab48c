//! Synthesis through its public interface.
