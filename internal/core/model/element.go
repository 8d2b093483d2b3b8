package model

import (
	"strconv"
	"strings"
)

// An array of gangs is a job for each element, and then one with the array's own ID. That one
// runs nothing. It waits for the elements, and shows them to its user as its tasks.

// MaxElements bounds an array of gangs.
const MaxElements = 1000

// ElementOf returns the ID of the gang with that index in an array.
func ElementOf(array JobID, index int64) JobID {
	return array + "-" + JobID(strconv.FormatInt(index, 10))
}

// ArrayOf returns the array of which a job is an element, or "".
func ArrayOf(id JobID) JobID {
	array, index, _ := strings.Cut(string(id), "-")
	if len(array) != JobIDLength || index == "" || strings.Trim(array+index, "0123456789") != "" {
		return ""
	}
	return JobID(array)
}

// Elements returns a job's ancestors if they are its elements, and else nil.
func Elements(id JobID, after []JobID) []JobID {
	if len(after) == 0 || id == "" || ArrayOf(after[0]) != id {
		return nil
	}
	return after
}
