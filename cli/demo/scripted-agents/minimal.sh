# A script that stands in for an agent: it makes the one-line fix.
echo "Reading versions.sh"
sleep 1
echo "Sorting each field as a number"
sleep 1
fixed=$(sed 's/| sort |/| sort -t . -k 1,1n -k 2,2n -k 3,3n |/' versions.sh)
printf '%s\n' "$fixed" >versions.sh
