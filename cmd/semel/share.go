package main

import (
	"errors"
	"strconv"
	"strings"
)

// share is a flag written as a percentage. Its value runs from 0 to 1.
type share float64

func (s *share) Type() string   { return "percent" }
func (s *share) String() string { return strconv.FormatFloat(float64(*s)*100, 'g', 6, 64) + "%" }

func (s *share) Set(text string) error {
	number, isPercent := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(number, 64)
	// Without the sign, 0.1 could be a tenth or a thousandth.
	if inRange := percent >= 0 && percent <= 100; err != nil || !inRange || !isPercent && percent != 0 {
		return errors.New("write a percentage from 0% to 100%, such as 10%")
	}
	*s = share(percent / 100)
	return nil
}
