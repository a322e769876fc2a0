package generate

import (
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	areas          = 24
	camerasPerArea = 8
	plateNumbers   = 100_000
	plateLetters   = 26
)

var provinces = []rune("京津沪渝冀豫鲁苏浙粤")

type pass struct {
	Area   string `json:"areaId"`
	Camera string `json:"cameraId"`
	Car    string `json:"car,omitempty"`
	Speed  int    `json:"speed"`
	Time   int64  `json:"time"`
}

func (p pass) key() string { return p.Area }

// again is the same car at a camera of the same area.
func (p pass) again(random *rand.Rand, now time.Time) record {
	p.Camera = fmt.Sprintf("%s-c%d", p.Area, 1+random.IntN(camerasPerArea))
	p.Speed = max(5, int(55+15*random.NormFloat64()))
	p.Time = now.UnixMilli()
	return p
}

func (p pass) spoiled(random *rand.Rand) record {
	p.Car = pick(random, "", p.Car)
	if p.Car != "" {
		p.Time /= 1000
	}
	return p
}

type roads struct {
	random *rand.Rand
	plates serials
}

func newRoads(random *rand.Rand) *roads {
	return &roads{random, newSerials(random, uint64(len(provinces))*plateLetters*plateNumbers)}
}

func (r *roads) next(now time.Time) record {
	plate := r.plates.next()
	series := plate / plateNumbers
	return pass{
		// The lower of two draws makes the first areas the busiest.
		Area: fmt.Sprintf("a%02d", 1+min(r.random.IntN(areas), r.random.IntN(areas))),
		Car:  fmt.Sprintf("%c%c·%05d", provinces[series/plateLetters], rune('A'+series%plateLetters), plate%plateNumbers),
	}.again(r.random, now)
}
