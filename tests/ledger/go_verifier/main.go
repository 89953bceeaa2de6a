// Command go-verifier checks tracekeep's output with Go's own transparency-log packages.
//
//	go-verifier tree KEY < cases.json   checkpoints, and inclusion and consistency proofs
//	go-verifier file KEY < proof        a proof file, read as docs/formats.md describes it
package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func main() {
	verifier, err := note.NewVerifier(os.Args[2])
	checked := 0
	if err == nil {
		check := map[string]func(*json.Decoder, note.Verifier) (int, error){
			"tree": checkCases, "file": checkFile,
		}[os.Args[1]]
		checked, err = check(json.NewDecoder(os.Stdin), verifier)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(checked)
}

func openCheckpoint(signed string, verifier note.Verifier) (tree tlog.Tree, err error) {
	opened, err := note.Open([]byte(signed), note.VerifierList(verifier))
	if err != nil {
		return tree, err
	}
	lines := strings.Split(opened.Text, "\n")
	origin := regexp.QuoteMeta(verifier.Name()) + "/[0-9a-f-]{36}(/clock-reset)?"
	if !regexp.MustCompile("^" + origin + "$").MatchString(lines[0]) {
		return tree, errors.New("the checkpoint is not of a Trace of this log")
	}
	if tree.N, err = strconv.ParseInt(lines[1], 10, 64); err == nil {
		tree.Hash, err = tlog.ParseHash(lines[2])
	}
	return tree, err
}

// A case is an inclusion proof of Leaf, or a consistency proof from the checkpoint Earlier.
type treeCase struct {
	Checkpoint, Earlier string
	Leaf                []byte
	Position            int64
	Hashes              []tlog.Hash
}

func checkCases(input *json.Decoder, verifier note.Verifier) (int, error) {
	var cases []treeCase
	if err := input.Decode(&cases); err != nil {
		return 0, err
	}
	for number, one := range cases {
		if err := one.check(verifier); err != nil {
			return 0, fmt.Errorf("case %d: %w", number, err)
		}
	}
	return len(cases), nil
}

func (one treeCase) check(verifier note.Verifier) error {
	tree, err := openCheckpoint(one.Checkpoint, verifier)
	if err != nil {
		return err
	}
	if one.Earlier == "" {
		leaf := tlog.RecordHash(one.Leaf)
		return tlog.CheckRecord(one.Hashes, tree.N, tree.Hash, one.Position, leaf)
	}
	earlier, err := openCheckpoint(one.Earlier, verifier)
	if err != nil {
		return err
	}
	return tlog.CheckTree(one.Hashes, tree.N, tree.Hash, earlier.N, earlier.Hash)
}

type line struct {
	Type, Checkpoint string
	Leaf, Salt       []byte
	Body             *string
	Level            int
	Index            int64
	Hash             tlog.Hash
	AgentName        string `json:"agent_name"`
	Signature        []byte
	Scope            struct {
		Kind         string
		RecordID     string `json:"record_id"`
		SessionID    string `json:"session_id"`
		Since, Until json.Number
	}
}

// checkHeader checks the signature on the scope and the agent's name, if this key made one.
func (one line) checkHeader(verifier note.Verifier) error {
	if len(one.Signature) < 4 || binary.BigEndian.Uint32(one.Signature) != verifier.KeyHash() {
		return nil
	}
	text, _, _ := strings.Cut(one.Checkpoint, "\n\n")
	scope, message := one.Scope, []byte("tracekeep proof v1\x00")
	for _, part := range []string{
		text + "\n", one.AgentName,
		scope.Kind, scope.RecordID, scope.SessionID, string(scope.Since), string(scope.Until),
	} {
		message = append(binary.BigEndian.AppendUint64(message, uint64(len(part))), part...)
	}
	if !verifier.Verify(message, one.Signature[4:]) {
		return errors.New("the header was changed after it was signed")
	}
	return nil
}

func readLine(input *json.Decoder) (one line, err error) {
	var raw json.RawMessage
	if err = input.Decode(&raw); err == nil {
		err = refuseRepeats(json.NewDecoder(bytes.NewReader(raw)))
	}
	if err == nil {
		err = json.Unmarshal(raw, &one)
	}
	return one, err
}

// refuseRepeats reads one value, and fails if an object in it has a key twice.
func refuseRepeats(tokens *json.Decoder) error {
	opening, err := tokens.Token()
	if opening != json.Delim('{') && opening != json.Delim('[') {
		return err
	}
	for seen := map[json.Token]bool{}; tokens.More(); {
		if opening == json.Delim('{') {
			key, _ := tokens.Token()
			if seen[key] {
				return fmt.Errorf("a line repeats the key %v", key)
			}
			seen[key] = true
		}
		if err = refuseRepeats(tokens); err != nil {
			return err
		}
	}
	_, err = tokens.Token()
	return err
}

// checkFile returns how many records the proof shows. Go decides which hashes the tree needs.
func checkFile(input *json.Decoder, verifier note.Verifier) (shown int, err error) {
	var tree tlog.Tree
	var next int64
	known := map[int64]tlog.Hash{}
	for input.More() {
		var one line
		if one, err = readLine(input); err != nil {
			return 0, err
		}
		switch one.Type {
		case "tracekeep.proof":
			if tree, err = openCheckpoint(one.Checkpoint, verifier); err != nil {
				return 0, err
			}
			if err = one.checkHeader(verifier); err != nil {
				return 0, err
			}
		case "entry":
			one.Index, one.Hash = int64(binary.BigEndian.Uint64(one.Leaf[2:])), tlog.RecordHash(one.Leaf)
			if one.Body != nil {
				sum := sha256.Sum256(append(one.Salt, *one.Body...))
				if len(one.Salt) != 16 || !bytes.Equal(sum[:], one.Leaf[50:]) {
					return 0, fmt.Errorf("entry %d was edited", one.Index)
				}
				shown++
			}
			fallthrough
		case "subtree":
			if one.Index<<one.Level != next {
				return 0, fmt.Errorf("position %d is out of place", next)
			}
			next += 1 << one.Level
			known[tlog.StoredHashIndex(one.Level, one.Index)] = one.Hash
		}
	}
	root, err := tlog.TreeHash(tree.N, tlog.HashReaderFunc(func(wanted []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(wanted))
		for at, stored := range wanted {
			level, index := tlog.SplitStoredHashIndex(stored)
			hashes[at] = subtree(known, level, index)
		}
		return hashes, nil
	}))
	if err == nil && (next != tree.N || root != tree.Hash) {
		err = errors.New("the lines do not give the signed root")
	}
	return shown, err
}

func subtree(known map[int64]tlog.Hash, level int, index int64) tlog.Hash {
	if hash, found := known[tlog.StoredHashIndex(level, index)]; found || level == 0 {
		return hash
	}
	return tlog.NodeHash(subtree(known, level-1, 2*index), subtree(known, level-1, 2*index+1))
}
