//! The extension module behind the hcclang package.
