//! Plans as XML and JSON, and MSCCL XML import.
