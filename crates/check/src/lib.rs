//! Proves a Plan right, or says why it is not.
