//! The compiler, judged by the checker, by sequential execution and by the shape of its Plans.

mod channels;
mod dies;
mod meaning;
mod random;
mod shape;
