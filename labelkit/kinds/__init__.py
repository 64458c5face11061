"""One subpackage per kind of answer. `data.registry` finds them by their `KIND`."""
