//! The runtime's one way to read a text file, to replace a file at once, and to keep a folder private.

mod draft;
mod folder;
mod text;

pub use draft::{Draft, PRIVATE, PUBLIC, write};
pub use folder::{create_private_folder, is_open_to_others, lock_folder, open_lock_file};
pub use text::{read, read_text, rewrite_text, split_bom};
