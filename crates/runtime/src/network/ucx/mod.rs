//! UCX, which moves every byte between hosts.
//!
//! What is relied on, from `ucp.h`: a request's end frees its source, but only a flush makes a put
//! visible at its target; a get and a fetching atomic are whole when they end; nothing else orders
//! those. Tagged messages of one endpoint are matched in order. With error handling by peer, the
//! requests of a failed or forcibly closed endpoint all end, though only by later progress. Nothing
//! moves, on either side, unless its worker makes progress.

mod api;
mod context;
mod worker;

pub use api::before_exit;
pub use context::{Context, Mapped};
pub use worker::{RemoteKey, Request, Worker};
