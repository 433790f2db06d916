. ./versions.sh

failed=0
expect() {
    wanted=$1
    shift
    got=$(newest_version "$@")
    if [ "$got" != "$wanted" ]; then
        echo "newest_version $*: wanted $wanted, got $got"
        failed=1
    fi
}

expect 1.0.0 1.0.0
expect 1.2.4 1.2.4 1.2.3
expect 10.0.0 9.0.0 10.0.0
expect 1.10.0 1.9.0 1.10.0
[ "$failed" = 0 ] && echo "all 4 tests passed"
