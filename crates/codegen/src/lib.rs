//! C++ operator projects from proved Plans.
