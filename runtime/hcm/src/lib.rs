//! Carries sealed Bins to a node.
