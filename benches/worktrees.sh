# What a race does, by hand: four worktrees, an edit, a commit and a check in each, and a branch
# for the smallest diff. Usage: worktrees.sh in-turn|at-once FILE FOLDER
set -eu
mode=$1 file=$2 folder=$3
mkdir -p "$folder"

attempt() (
    cd "$folder/$1"
    git reset --quiet --hard
    echo "$$ $1" >>"$file"
    git add --all
    git -c gc.auto=0 commit --quiet --message "Attempt $1"
    sh -c true
    echo "$(git diff HEAD^ HEAD | wc -l) $(git rev-parse HEAD)" >"$folder/$1.score"
)

remove() {
    git worktree remove --force "$folder/$1"
}

each() {
    pids=
    for n in 1 2 3 4; do
        if [ "$mode" = at-once ]; then
            "$1" "$n" &
            pids="$pids $!"
        else
            "$1" "$n"
        fi
    done
    for pid in $pids; do wait "$pid"; done
}

# Two `git worktree add` at once can trip over each other, so the checkout, which is all that
# takes time, is left to the `git reset` that `add` would run itself.
for n in 1 2 3 4; do git worktree add --quiet --detach --no-checkout "$folder/$n"; done
each attempt
git branch "winner-$$" "$(sort -n "$folder"/*.score | sed 's/.* //;q')"
each remove
