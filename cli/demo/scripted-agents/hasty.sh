# A script that stands in for an agent: it makes a fix that looks right and is not.
echo "Adding -n to sort"
sleep 1
fixed=$(sed 's/| sort |/| sort -n |/' versions.sh)
printf '%s\n' "$fixed" >versions.sh
