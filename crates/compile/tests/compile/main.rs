//! The compiler, judged by the checker, by sequential execution and by the shape of its Plans.

mod aicpu;
mod ccu;
mod passes;
mod random;
mod random_symmetric;
mod semantics;
mod shape;
mod symmetric;
mod symmetric_times;
mod text;
