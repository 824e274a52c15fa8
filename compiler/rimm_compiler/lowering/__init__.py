"""From syntax trees and a Target to the parts of a plan. It knows no operating system.

A plan refers to a step by its index. Until a `Program` gives it one, a word holds the `Step`
itself. So `steps`, `measurement`, `changes`, `drills` and `locate` have a class for each part of a
plan that may hold a word. `extension` is how functions and systems join the language.
"""
