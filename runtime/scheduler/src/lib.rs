//! Queues Tasks and fills Bins.
