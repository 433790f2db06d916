# A script that stands in for an agent: it gets there, but with a rewrite.
echo "Running the tests"
sleep 1
echo "Rewriting newest_version with awk"
sleep 1
cat >versions.sh <<'END'
# Prints the newest of the given MAJOR.MINOR.PATCH versions.
newest_version() {
    printf '%s\n' "$@" | awk -F . '
        {
            rank = sprintf("%09d%09d%09d", $1, $2, $3) "."
            if (rank > best) { best = rank; newest = $0 }
        }
        END { print newest }'
}
END
