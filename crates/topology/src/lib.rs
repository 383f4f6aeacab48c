//! Rank tables, link graphs, physical levels and matchers.
