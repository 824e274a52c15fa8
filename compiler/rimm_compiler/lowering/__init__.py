"""From syntax trees and a Target to a Bundle. `hooks` is where the language is extended."""
