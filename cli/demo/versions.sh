# Prints the newest of the given MAJOR.MINOR.PATCH versions.
newest_version() {
    printf '%s\n' "$@" | sort | tail -n 1
}
